gk_test(threads LINKS graphkiln_c Threads::Threads)
