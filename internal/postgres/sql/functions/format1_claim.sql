-- How programs that were built for format 1 claim tasks.

create or replace function sexton.claim(the_worker text, the_token bigint, wants jsonb, room integer[])
returns table (
    lane integer, seq bigint, run_at timestamptz, wake timestamptz, id text, key text, payload bytea, meta jsonb,
    created_at timestamptz, max_attempts integer, max_crashes smallint, past jsonb
) language plpgsql as $$
begin
    return query
    select c.lane, c.seq, c.run_at, c.wake, c.id, c.key, c.payload, c.meta, c.created_at, c.max_attempts, c.max_crashes, c.extra
    from sexton.claim_tasks(the_worker, the_token, wants, room) c;
end $$;

create or replace function sexton.unpark(kinds text[]) returns boolean language plpgsql as $$
begin
    return sexton.unpark_freed(kinds, '-infinity');
end $$;
