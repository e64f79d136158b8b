-- Pruning finds the leases that have long ended without reading the others. Each name that was ever locked has one.
create index lease_by_expiry on sexton.lease (expires_at);
