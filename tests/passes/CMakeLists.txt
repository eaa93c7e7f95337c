gk_test(passes LINKS gk_passes gk_import)
