gk_test(gpu_matmul LINKS gk_gpu_suite)
