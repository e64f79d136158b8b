-- What the other functions share, and the triggers that refuse an illegal state.

-- Every transaction of the library calls this, so a migration that older code cannot
-- work with shuts that code out at once, by raising the lower bound.
create function sexton.require_format(code integer) returns void language plpgsql as $$
begin
    if code < 1 then
        raise 'the database has format 1, which is too new for this version of Sexton: upgrade the program' using errcode = 'SX001';
    elsif code > 1 then
        raise 'the database has format 1, and this version of Sexton needs %: run Migrate', code using errcode = 'SX001';
    end if;
end $$;

-- Sets, for this transaction alone, what the host's defaults must not decide. Statistics
-- on a queue are always stale, so pinned plans leave the planner only index lookups.
create function sexton.begin_work(code integer, pin_plans boolean, hurry boolean) returns void language plpgsql as $$
declare
    ignored text; -- an assignment is much cheaper than PERFORM, which runs a whole query
begin
    ignored := concat(sexton.require_format(code),
        set_config('lock_timeout', case when hurry then '25ms' else '0' end, true),
        set_config('statement_timeout', '60s', true),
        set_config('jit', 'off', true),
        case when current_setting('synchronous_commit') = 'off' then set_config('synchronous_commit', 'on', true) end);
    if pin_plans then
        ignored := concat(set_config('plan_cache_mode', 'force_generic_plan', true),
            set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
            set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
            set_config('enable_indexscan', 'on', true), set_config('enable_tidscan', 'on', true),
            set_config('max_parallel_workers_per_gather', '0', true));
    end if;
end $$;

create function sexton.micros(n bigint) returns interval language sql immutable
    return n * interval '1 microsecond';

create function sexton.unix_micros(t timestamptz) returns bigint language sql stable
    return (extract(epoch from t) * 1000000)::bigint;

-- Reports whether seqs count up by one, and are enough for one walk along an index to beat a search for each.
create function sexton.consecutive(seqs bigint[]) returns boolean language plpgsql immutable as $$
begin
    if cardinality(seqs) < 8 or seqs[cardinality(seqs)] - seqs[1] <> cardinality(seqs) - 1 then
        return false;
    end if;
    return seqs = array(select generate_series(seqs[1], seqs[cardinality(seqs)]));
end $$;

create function sexton.fingerprint(payload bytea) returns bytea language sql immutable
    return substr(sha256(payload), 1, 16);

-- The other transactions that may be open. A snapshot lists only those older than the latest to end.
create function sexton.rivals() returns xid[] language plpgsql stable as $$
declare
    snapshot pg_snapshot := pg_current_snapshot();
    unlisted bigint := pg_snapshot_xmax(snapshot)::text;
begin
    return array_remove(array(
        select pg_snapshot_xip(snapshot)::xid union all select generate_series(unlisted, unlisted + 31)::text::xid8::xid
    ), pg_current_xact_id_if_assigned()::xid);
end $$;

-- The key of an advisory lock. Only transaction-level locks are taken, which work through PgBouncer.
--   exchange  shared by a worker's claims; taken alone to be sure that none is under way
--   complete  shared by a worker's Complete transactions, so that they can be found and ended
--   gate      held while a kind's limits are checked and used
--   fold      held while tallies are folded
create function sexton.lock_key(purpose text, name text) returns bigint language sql stable
    return hashtextextended(purpose || ':' || name, 'sexton.task'::regclass::oid::bigint);

-- Ends the transactions that hold a lock for a worker that is frozen or cut off, so that their
-- row locks go. A role that may not end them leaves that to the server's own timeouts.
--
-- A transaction younger than grace is spared: it is about to end by itself, and the signal
-- could then strike whatever uses its connection next.
create function sexton.evict(lock bigint, grace interval) returns void language plpgsql as $$
declare
    holders integer[] := array(
        select pid from pg_locks
        where locktype = 'advisory' and granted and objsubid = 1 and pid <> pg_backend_pid()
          and database = (select oid from pg_database where datname = current_database())
          and (classid::bigint << 32 | objid::bigint) = lock);
begin
    perform pg_stat_clear_snapshot();
    perform pg_terminate_backend(a.pid) from unnest(holders) h, pg_stat_get_activity(h) a
    where coalesce(a.state, 'disabled') = 'disabled' or a.xact_start <= now() - grace;
exception when insufficient_privilege then
    null;
end $$;

-- Notes that a lane has gained rows from a position on, for announce to pass on. Rows that are
-- already due are placed at the transaction's start, so that Postgres folds equal notifications.
create function sexton.hint(kind text, queue text, rank smallint, due timestamptz) returns void language plpgsql as $$
declare
    is_due boolean := due <= clock_timestamp();
    hints  text;
begin
    hints := set_config('sexton_tx.hints', concat(current_setting('sexton_tx.hints', true), format(e'%s\t%s\t%s\t%s\t%s\n',
        kind, queue, rank, sexton.unix_micros(case when is_due then least(due, now()) else due end), is_due)), true);
end $$;

-- Returns the transaction's hints, one to a line, and sends them on the channel if there is one.
-- The sender lets a process pass over the hints that it already has.
create function sexton.announce(channel text, sender text) returns text language plpgsql as $$
declare
    hints text := coalesce(current_setting('sexton_tx.hints', true), '');
    line  text;
begin
    if hints <> '' then
        line := set_config('sexton_tx.hints', '', true);
        if channel <> '' then
            if sender <> '' then -- the transaction is the library's, and its commit must wait for the lock that NOTIFY takes
                line := set_config('lock_timeout', '0', true);
            end if;
            foreach line in array string_to_array(rtrim(hints, e'\n'), e'\n') loop
                line := pg_notify(channel, sender || ' ' || line);
            end loop;
        end if;
    end if;
    return hints;
end $$;

-- Passes a word to announce, in place of a lane.
create function sexton.signal(word text) returns text language sql
    return set_config('sexton_tx.hints', concat(current_setting('sexton_tx.hints', true), word, e'\n'), true);

-- Checks new ready rows, counts those of new tasks, and hints at their lanes. New tasks lie beyond
-- every row of running and event, so two probes of their range clear a whole batch.
create function sexton.ready_added() returns trigger language plpgsql as $$
declare
    lane    record;
    ignored text;
begin
    for lane in
        select g.*, exists (select from sexton.running where seq between low and high)
                 or exists (select from sexton.event where seq between low and high) as overlaps
        from (select kind, queue, rank, min(due) as due, min(seq) as low, max(seq) as high, count(*) filter (where step = 1) as fresh
              from added group by 1, 2, 3) g
    loop
        if lane.fresh > 0 then
            insert into sexton.tally (n, kind, queue, was, state, reason) values (lane.fresh, lane.kind, lane.queue, '', 'pending', 'enqueued');
        end if;
        if lane.overlaps then
            perform from added a
            left join lateral (select step, state from sexton.event where seq = a.seq order by step desc limit 1) e on true
            where (a.kind, a.queue, a.rank) = (lane.kind, lane.queue, lane.rank)
              and (a.step <> coalesce(e.step, 0) + 1 or e.state <> 'pending'
                   or (select true from sexton.running where seq = a.seq));
            if found then
                raise 'a task that is running or has ended cannot be pending too' using errcode = 'check_violation';
            end if;
        end if;
        ignored := sexton.hint(lane.kind, lane.queue, lane.rank, lane.due);
    end loop;
    return null;
end $$;
create trigger ready_added after insert on sexton.ready referencing new table as added
    for each statement execute function sexton.ready_added();

-- One probe of their range clears tasks that lie close together.
create function sexton.running_added() returns trigger language plpgsql as $$
begin
    if (select case
            when max(a.seq) - min(a.seq) < 2 * count(*) and not exists (select from sexton.ready where seq between min(a.seq) and max(a.seq)) then false
            else exists (select from sexton.ready where seq = any (array(select seq from added)))
        end from added a)
    then
        raise 'a pending task cannot be running too' using errcode = 'check_violation';
    end if;
    return null;
end $$;
create trigger running_added after insert on sexton.running referencing new table as added
    for each statement execute function sexton.running_added();

-- Recovery finds tasks through their worker, so the worker must outlast them.
create function sexton.worker_removed() returns trigger language plpgsql as $$
begin
    if exists (select from sexton.running where worker = old.id) then
        raise 'worker % still has running tasks', old.id using errcode = 'foreign_key_violation';
    end if;
    return old;
end $$;
create trigger worker_removed before delete on sexton.worker
    for each row execute function sexton.worker_removed();

create function sexton.event_changed() returns trigger language plpgsql as $$
begin
    raise 'history cannot be rewritten' using errcode = 'check_violation';
end $$;
create trigger event_changed before update of seq, step, at, was, state, reason, attempt on sexton.event
    for each statement execute function sexton.event_changed();
