"""What both simulations run on: virtual time, machines with slots, and the event log."""
