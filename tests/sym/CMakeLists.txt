gk_test(sym LINKS gk_base)
