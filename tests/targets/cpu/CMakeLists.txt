gk_test(cpu LINKS gk_cpu)
