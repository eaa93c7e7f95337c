gk_layer(vendors FOLDERS targets/vendors LINKS gk_cuda gk_hip)
