muster_items_may_wait: true
