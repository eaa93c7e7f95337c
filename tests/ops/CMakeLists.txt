gk_test(ops LINKS gk_ops)
