gk_test(gpu LINKS gk_gpu_suite)
