gk_test(quantize LINKS gk_quantize gk_gpu_suite)
