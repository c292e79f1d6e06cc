"""What both simulations share: virtual time, machines, the event log and its figures."""
