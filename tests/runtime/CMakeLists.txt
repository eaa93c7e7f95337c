gk_test(runtime LINKS gk_cpu)
