"""NetFlow, IPFIX and sFlow as inputs. `traffic.flow_export` decodes them, and `live.collector` receives them."""
