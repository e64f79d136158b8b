-- Adding tasks.

-- Adds tasks, and returns the positions of those whose ID was taken: as they are for a
-- duplicate, and negated for a conflict. It never raises for either, since it may run in the
-- host's transaction; for the same reason it pins its own plans.
--
-- picks holds the positions to add, in the order of their IDs: batches that meet in the
-- unique index then wait for each other and do not deadlock. The next six arrays have an
-- element for each position, or are null if no task needs them. The rest have one for each
-- shape, which is a set of options that many tasks share.
--
-- offset 0 keeps each task's shape from being looked up again for each column.
--
-- hopeful first tries a plain insert, which saves a quarter of the cost if no ID is taken. It
-- needs a subtransaction, and a host's transaction with too many of those slows every other.
create or replace function sexton.enqueue(
    picks integer[], independent boolean, hopeful boolean,
    ids text[], payloads bytea[], keys text[], metas text[], run_ats timestamptz[], delays bigint[],
    shapes integer[], kinds text[], queues text[], priorities integer[], debounces boolean[],
    attempt_budgets integer[], crash_budgets integer[], retentions bigint[], keep_ids bigint[]
) returns integer[] language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off set jit = off
as $$
declare
    moment  timestamptz := clock_timestamp();
    seqs    bigint[] := array(select nextval('sexton.task_seq') from (select generate_series(1, cardinality(ids))) i);
    taken   integer[];
    added   bigint;
    settled boolean;
begin
    if hopeful then
        begin
            insert into sexton.task (seq, created_at, run_at, retention, keep_id, max_attempts, max_crashes,
                priority, debounce, id, kind, queue, key, payload, meta)
            select seqs[i], moment, coalesce(run_ats[i], moment + sexton.micros(delays[i]), moment), retentions[s], keep_ids[s],
                attempt_budgets[s], crash_budgets[s], priorities[s], debounces[s], ids[i], kinds[s], queues[s],
                keys[i], payloads[i], metas[i]::jsonb
            from (select i, shapes[i] as s from (select unnest(picks) i) i offset 0) p;
        exception when unique_violation then
            hopeful := false;
        end;
    end if;

    while not hopeful loop
        insert into sexton.task (seq, created_at, run_at, retention, keep_id, max_attempts, max_crashes,
            priority, debounce, id, kind, queue, key, payload, meta)
        select seqs[i], moment, coalesce(run_ats[i], moment + sexton.micros(delays[i]), moment), retentions[s], keep_ids[s],
            attempt_budgets[s], crash_budgets[s], priorities[s], debounces[s], ids[i], kinds[s], queues[s],
            keys[i], payloads[i], metas[i]::jsonb
        from (select i, shapes[i] as s from (select unnest(picks) i) i offset 0) p
        on conflict (id) do nothing;
        get diagnostics added = row_count;
        exit when added = cardinality(picks);

        -- Only a second statement sees the row that the insert lost a race to. Under REPEATABLE READ
        -- it can also see a task that has since been removed, beside the new one that took its ID.
        select array_agg(case when t.kind = kinds[shapes[i]] and coalesce(t.payload = payloads[i],
                t.digest = sexton.fingerprint(payloads[i])) then i else -i end),
            bool_and(t.kind is not null)
        into taken, settled
        from unnest(picks) i
        left join lateral (select * from sexton.task where id = ids[i] order by seq desc nulls last limit 1) t on true
        where t.seq is distinct from seqs[i];
        exit when settled and (independent or 0 < all (taken));

        -- Either there is a conflict, or an ID has come free since the insert and gets another try.
        delete from sexton.task where seq = any (seqs);
        if settled then
            return taken;
        end if;
        taken := null;
    end loop;

    if taken is not null then
        picks := array(select unnest(picks) except select abs(unnest(taken)));
    end if;
    insert into sexton.ready (seq, due, retention, step, rank, debounce, kind, queue, key)
    select seqs[i], greatest(moment, coalesce(run_ats[i], moment + sexton.micros(delays[i]))), retentions[s], 1, 4 * priorities[s],
        debounces[s], kinds[s], queues[s], keys[i]
    from (select i, shapes[i] as s from (select unnest(picks) i order by 1) i offset 0) p;
    return taken;
end $$;
