gk_test(ir LINKS gk_ops)
