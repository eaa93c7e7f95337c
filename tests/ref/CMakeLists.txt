gk_test(ref LINKS gk_ops)
