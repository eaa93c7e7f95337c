gk_test(gpu_norm LINKS gk_gpu_suite)
