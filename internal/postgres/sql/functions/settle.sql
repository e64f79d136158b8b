-- Every way out of running and pending, other than a claim.

create or replace function sexton.legal(was sexton.state, state sexton.state, reason sexton.reason) returns boolean language plpgsql immutable as $$
begin
    return case was
        when 'running' then case state
            when 'done' then reason = 'succeeded'
            when 'failed' then reason in ('error', 'panic', 'timeout', 'permanent', 'worker_lost')
            when 'pending' then reason in ('error', 'panic', 'timeout', 'worker_lost', 'snoozed', 'interrupted', 'unseen')
            when 'canceled' then reason = 'canceled'
            else false
        end
        when 'pending' then state = 'canceled' and reason in ('canceled', 'superseded')
        when 'done' then false
        else state = 'pending' and reason = 'retried'
    end;
end $$;

create or replace function sexton.event_changed() returns trigger language plpgsql as $$
begin
    raise 'history cannot be rewritten' using errcode = 'check_violation';
end $$;
create or replace trigger event_changed before update of seq, step, at, was, state, reason, attempt on sexton.event
    for each statement execute function sexton.event_changed();

-- Gives ready rows to tasks whose latest event has just made them pending.
create or replace function sexton.requeue(seqs bigint[]) returns void language plpgsql as $$
begin
    insert into sexton.ready (seq, due, retention, step, rank, debounce, kind, queue, key, attempt, failures, crashes, unknown)
    select t.seq, e.run_at, t.retention, e.step + 1,
        4 * t.priority + case
            when e.crashes > 0 and e.crashes >= least(3, t.max_crashes - 1) then 2
            when e.reason in ('interrupted', 'unseen', 'worker_lost') then 1
            else 0
        end,
        t.debounce, t.kind, t.queue, t.key, e.attempt, e.failures, e.crashes, e.unknown
    from sexton.task t, lateral (select * from sexton.event where seq = t.seq order by step desc limit 1) e
    where t.seq = any (seqs);
end $$;

-- Raises the alerts for tasks that have just failed, and enqueues the follow-ups of some of them.
create or replace function sexton.mourn(seqs bigint[], followed bigint[]) returns void language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
begin
    with dead as (
        select t.*, e.attempt, coalesce(e.error, '') as error
        from sexton.task t, lateral (select * from sexton.event where seq = t.seq order by step desc limit 1) e
        where t.seq = any (seqs)
        order by t.seq
    ), alerted as (
        insert into sexton.alert (type, kind, task_id, error)
        select 'task_failed', kind, id, left(error, 1000) from dead
    ), added as (
        insert into sexton.task (seq, created_at, run_at, retention, keep_id, max_attempts, max_crashes,
            priority, debounce, id, kind, queue, payload, meta)
        select nextval('sexton.task_seq'), moment, moment, retention, 0, 25, 5,
            priority, false, format('sexton:failed:%s:%s', seq, attempt), kind || ':failed', queue, payload,
            coalesce(meta, '{}') || jsonb_build_object('sexton:failed:id', id, 'sexton:failed:error', error)
        from dead where seq = any (followed)
        returning seq, retention, priority, kind, queue
    )
    insert into sexton.ready (seq, due, retention, step, rank, debounce, kind, queue)
    select seq, moment, retention, 1, 4 * priority, false, kind, queue from added;
end $$;

-- Ends as done the attempts that still hold their tasks, and returns their seqs.
-- Deleting the running row is the fence: of two that race for it, one finds nothing.
--
-- seqs is sorted, and the other arrays run beside it or are null. width_bucket is a binary
-- search. It stands in for a join, which stale statistics could make quadratic.
create or replace function sexton.succeed(seqs bigint[], tokens bigint[], results bytea[]) returns bigint[] language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    batch  record;
    done   bigint[];
begin
    for batch in
        with gone as (
            delete from sexton.running
            where seq = any (seqs) and token = tokens[width_bucket(seq, (select seqs[:]))]
            returning seq, due, started_at, retention, step, attempt, failures, crashes, unknown, key_limit, worker, kind, queue, key
        ), recorded as (
            insert into sexton.event (seq, at, started_at, step, attempt, failures, was, state, reason, crashes, unknown, worker, result)
            select seq, greatest(moment, started_at), started_at, step, attempt, failures, 'running', 'done', 'succeeded', crashes, unknown,
                worker, case when results is not null then results[width_bucket(seq, seqs)] end
            from gone
        )
        select kind, queue, retention, key_limit, array_agg(seq) as members, max(started_at - due) as lag,
            array_agg(key) filter (where key is not null) as keys
        from gone group by kind, queue, retention, key_limit
    loop
        done := done || batch.members;
        insert into sexton.tally (at, n, lag, kind, queue, was, state, reason)
        values (moment, cardinality(batch.members), extract(epoch from batch.lag) * 1000000, batch.kind, batch.queue, 'running', 'done', 'succeeded');
        if batch.retention is not null then
            insert into sexton.expiry (at, seqs) values (moment + sexton.micros(batch.retention), batch.members);
        end if;
        if batch.keys is not null then
            insert into sexton.freed (key_limit, kind, keys) values (batch.key_limit, batch.kind, batch.keys);
        end if;
    end loop;
    return done;
end $$;

-- Does what succeed does for every other way in which an attempt ends, and returns the seqs by the state that they led to.
create or replace function sexton.settle(
    seqs bigint[], tokens bigint[], reasons text[], errors text[], stacks text[], delays bigint[], who text, why text,
    out pending bigint[], out failed bigint[], out canceled bigint[]
) language plpgsql as $$
declare
    moment   timestamptz := clock_timestamp();
    followed bigint[];
begin
    with gone as (
        delete from sexton.running
        where seq = any (seqs) and token = tokens[width_bucket(seq, (select seqs[:]))]
        returning *, width_bucket(seq, (select seqs[:])) as i
    ), judged as materialized (
        select g.*, case reason
            when 'canceled' then 'canceled'::sexton.state
            when 'permanent' then 'failed'
            when 'worker_lost' then case
                when crashes + 1 >= (select max_crashes from sexton.task where seq = g.seq) then 'failed'::sexton.state else 'pending' end
            else case
                when reason in ('error', 'panic', 'timeout')
                    and failures + 1 >= (select max_attempts from sexton.task where seq = g.seq) then 'failed'::sexton.state else 'pending' end
        end as state
        from (select *, reasons[i]::sexton.reason as reason from gone) g
    ), recorded as (
        insert into sexton.event (seq, at, started_at, run_at, step, attempt, failures, was, state, reason, crashes,
            unknown, worker, error, stack, actor, note)
        select seq, greatest(moment, started_at), started_at,
            case when state = 'pending' then greatest(moment, started_at) + sexton.micros(coalesce(delays[i], 0)) end,
            step, attempt, failures + (reason in ('error', 'panic', 'timeout', 'permanent'))::integer, 'running', state, reason,
            crashes + (reason = 'worker_lost')::integer,
            unknown or reason in ('worker_lost', 'interrupted', 'timeout', 'canceled'),
            worker, errors[i], stacks[i], who, why
        from judged
    ), freed as (
        insert into sexton.freed (key_limit, kind, keys)
        select key_limit, kind, array_agg(key) from judged where key is not null group by key_limit, kind
    ), groups as materialized (
        select kind, queue, state, reason, retention, on_failed, array_agg(seq) as members, max(started_at - due) as lag
        from judged group by kind, queue, state, reason, retention, on_failed
    ), expiring as (
        insert into sexton.expiry (at, seqs)
        select moment + sexton.micros(retention), members from groups where state = 'canceled' and retention is not null
    ), tallied as (
        insert into sexton.tally (at, n, lag, kind, queue, was, state, reason)
        select moment, cardinality(members), extract(epoch from lag) * 1000000, kind, queue, 'running', state, reason from groups
    )
    select array_agg(seq) filter (where state = 'pending'),
        array_agg(seq) filter (where state = 'failed'), array_agg(seq) filter (where state = 'canceled'),
        array_agg(seq) filter (where state = 'failed' and on_failed)
    into pending, failed, canceled, followed
    from judged;

    if pending is not null then
        perform sexton.requeue(pending);
    end if;
    if failed is not null then
        perform sexton.mourn(failed, followed);
    end if;
end $$;

-- Marks the host's transaction as a worker's, so that recovery can end it if the worker freezes.
create or replace function sexton.begin_complete(code integer, worker bytea) returns void language plpgsql as $$
begin
    perform sexton.require_format(code), pg_advisory_xact_lock_shared(sexton.lock_key('complete', convert_from(worker, 'UTF8')));
end $$;

-- Settles one attempt as the last statement of the host's transaction, and reports whether it still held.
-- The idle timeout bounds the lock on the running row where recovery may not end the transaction.
create or replace function sexton.complete(seq bigint, token bigint, result bytea) returns boolean language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off set jit = off
as $$
begin
    perform set_config('idle_in_transaction_session_timeout', '30s', true),
        case when current_setting('synchronous_commit') = 'off' then set_config('synchronous_commit', 'on', true) end;
    return sexton.succeed(array[seq], array[token], array[result]) is not null;
end $$;

-- Cancels those of the tasks that are pending, and returns them.
create or replace function sexton.withdraw(seqs bigint[], cause sexton.reason, who text, why text) returns bigint[] language plpgsql as $$
declare
    moment    timestamptz := clock_timestamp();
    withdrawn bigint[];
begin
    with gone as (
        delete from sexton.ready where seq = any (seqs) returning *
    ), recorded as (
        insert into sexton.event (seq, at, step, attempt, failures, was, state, reason, crashes, unknown, actor, note)
        select seq, greatest(moment, (select at from sexton.event where seq = g.seq and step = g.step - 1)), step,
            coalesce(attempt, 0), coalesce(failures, 0), 'pending', 'canceled', cause, coalesce(crashes, 0), coalesce(unknown, false), who, why
        from gone g
    ), freed as (
        insert into sexton.freed (key_limit, kind, keys)
        select 0, kind, array_agg(key) from gone where key is not null and not parked group by kind
    ), expiring as (
        insert into sexton.expiry (at, seqs)
        select moment + sexton.micros(retention), array_agg(seq) from gone where retention is not null group by retention
    ), tallied as (
        insert into sexton.tally (n, kind, queue, was, state, reason)
        select count(*), kind, queue, 'pending', 'canceled', cause from gone group by kind, queue
    )
    select array_agg(seq) into withdrawn from gone;
    return withdrawn;
end $$;
