xplainer_layer(merge USES xplainer_stats xplainer_steps)
