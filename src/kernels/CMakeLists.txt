xplainer_layer(kernels USES xplainer_base)
