golden_ops_sources = files()
