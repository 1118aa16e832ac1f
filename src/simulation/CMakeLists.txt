xplainer_layer(simulation USES xplainer_merge)
