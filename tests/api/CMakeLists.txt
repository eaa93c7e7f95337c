gk_test(api LINKS gk_api graphkiln_c)
