gk_test(gpu_attention LINKS gk_gpu_suite)
