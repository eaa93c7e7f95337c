gk_test(onnx LINKS gk_import)
