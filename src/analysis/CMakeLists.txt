xplainer_layer(analysis USES xplainer_advice xplainer_job xplainer_producers
                             xplainer_table xplainer_topology)
