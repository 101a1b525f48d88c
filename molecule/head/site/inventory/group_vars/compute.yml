muster_slots: 3
