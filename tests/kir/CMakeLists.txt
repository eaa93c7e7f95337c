gk_test(kir LINKS gk_kir)
