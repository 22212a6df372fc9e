"""Published models as full-size packs of sparse files, made from the configs and lists in ../shared."""
