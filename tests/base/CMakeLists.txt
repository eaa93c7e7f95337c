gk_test(base LINKS gk_base)
