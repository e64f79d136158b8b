-- Recovery, pruning and what operators do.

-- Takes back up to a number of a worker's running tasks: all of them, or those of one claim.
-- It passes over a row that someone else is settling. No index serves it, since
-- one would cost every claim and this runs only after a fault.
create function sexton.take_back(the_worker text, the_token bigint, cause text, message text, most integer)
returns table (seq bigint, state text) language plpgsql as $$
declare
    seqs   bigint[];
    tokens bigint[];
    ends   record;
begin
    select array_agg(r.seq order by r.seq), array_agg(r.token order by r.seq) into seqs, tokens
    from (select h.seq, h.token from sexton.running h where h.worker = the_worker and h.token = coalesce(the_token, h.token)
          order by h.seq limit most for update skip locked) r;
    if seqs is not null then
        ends := sexton.settle(seqs, tokens, array_fill(cause, array[cardinality(seqs)]),
            array_fill(message, array[cardinality(seqs)]), null, null, null, null);
        return query select unnest(ends.pending), 'pending' union all select unnest(ends.failed), 'failed';
    end if;
end $$;

-- Reports whether no task is left under the claim.
create function sexton.void_claim(the_worker text, the_token bigint) returns boolean language plpgsql as $$
declare
    exchanges constant bigint := sexton.lock_key('exchange', the_worker);
begin
    -- The lost exchange may still be open, stuck in a reply that nobody reads.
    begin
        perform set_config('lock_timeout', '2s', true), pg_advisory_xact_lock(exchanges);
    exception when lock_not_available then
        perform sexton.evict(exchanges, '0'), set_config('lock_timeout', '2s', true), pg_advisory_xact_lock(exchanges);
    end;
    update sexton.worker set voided = greatest(voided, the_token) where id = the_worker;
    perform sexton.take_back(the_worker, the_token, 'unseen', null, null);
    return not exists (select from sexton.running where worker = the_worker and token = the_token);
end $$;

-- Interrupts the worker's tasks, up to a token, that it does not know to be running.
create function sexton.audit(the_worker text, the_token bigint, known_seqs bigint[], known_tokens bigint[]) returns void language plpgsql as $$
declare
    seqs   bigint[];
    tokens bigint[];
begin
    update sexton.worker set voided = greatest(voided, the_token) where id = the_worker;
    select array_agg(seq order by seq), array_agg(token order by seq) into seqs, tokens from (
        select seq, token from sexton.running where worker = the_worker and token <= the_token
        except select * from unnest(known_seqs, known_tokens)) strays;
    if seqs is not null then
        perform sexton.settle(seqs, tokens, array_fill('interrupted'::text, array[cardinality(seqs)]), null, null, null, null, null);
    end if;
end $$;

-- Removes an ended worker, unless it has tasks left or a claim under way that could add some.
create function sexton.bury(the_worker text) returns void language plpgsql as $$
begin
    if pg_try_advisory_xact_lock(sexton.lock_key('exchange', the_worker)) then
        delete from sexton.worker where id = the_worker and not exists (select from sexton.running where worker = the_worker);
    end if;
end $$;

create function sexton.recover(message text, most integer)
returns table (id text, kind text, attempt integer, worker text, state text) language plpgsql as $$
#variable_conflict use_column
declare
    moment timestamptz := clock_timestamp();
    lapsed record;
    moved  integer;
begin
    for lapsed in
        select * from sexton.worker where ended or seen_at + sexton.micros(lease) <= moment
        order by started_at for update skip locked
    loop
        if not lapsed.ended and lapsed.doubted_at is null then
            update sexton.worker set doubted_at = moment where id = lapsed.id;
        elsif most > 0 and (lapsed.ended or lapsed.doubted_at + sexton.micros(lapsed.lease / 4) <= moment) then
            update sexton.worker set ended = true where id = lapsed.id and not ended;
            perform sexton.evict(sexton.lock_key('exchange', lapsed.id), least(sexton.micros(lapsed.lease / 4), '1 s')),
                sexton.evict(sexton.lock_key('complete', lapsed.id), '0');
            -- The gathering comes first, so that the lookups below see the new events.
            declare
                seqs bigint[] := array(select b.seq from sexton.take_back(lapsed.id, null, 'worker_lost', message, most) b);
            begin
                return query
                select t.id::text, t.kind::text, e.attempt, lapsed.id::text, e.state::text
                from sexton.task t, lateral (select * from sexton.event where seq = t.seq order by step desc limit 1) e
                where t.seq = any (seqs) order by t.seq;
                most := most - cardinality(seqs);
            end;
            perform sexton.bury(lapsed.id);
        end if;
    end loop;

    perform sexton.unpark(array(
        with recursive kinds(kind) as (
            select min(kind) from sexton.freed
            union all
            select (select min(f.kind) from sexton.freed f where f.kind > k.kind) from kinds k where k.kind is not null
        )
        select kind from kinds where kind is not null));
end $$;

-- Removes those of the tasks that are in one of the final states given, and returns them.
-- The lock on the task's row keeps a retry from reviving it meanwhile.
create function sexton.erase(seqs bigint[], states sexton.state[], only_expired boolean) returns bigint[] language plpgsql as $$
declare
    moment timestamptz := clock_timestamp();
    doomed bigint[];
begin
    perform from sexton.task where seq = any (seqs) order by seq for update;
    with closed as (
        select t.seq, t.kind, t.queue, e.state, e.at + sexton.micros(t.retention) as expires_at
        from sexton.task t, lateral (select state, at from sexton.event where seq = t.seq order by step desc limit 1) e
        where t.seq = any (seqs) and e.state = any (states)
    ), ended as (
        select * from closed where not only_expired or expires_at <= moment
    ), put_off as (
        -- If the clock went back, a task's end is stamped later than its only expiry row allowed for.
        insert into sexton.expiry (at, seqs)
        select expires_at, array_agg(seq) from closed where only_expired and expires_at > moment group by expires_at
    ), tallied as (
        insert into sexton.tally (n, kind, queue, was, state, reason)
        select count(*), kind, queue, state, '', '' from ended group by kind, queue, state
    )
    select array_agg(seq) into doomed from ended;

    delete from sexton.event where seq = any (doomed);
    delete from sexton.progress where seq = any (doomed);
    delete from sexton.task where seq = any (doomed) and keep_id = 0;
    update sexton.task set digest = sexton.fingerprint(payload), forget_at = moment + sexton.micros(keep_id),
        seq = null, created_at = null, run_at = null, retention = null, keep_id = null, max_attempts = null,
        max_crashes = null, priority = null, debounce = null, queue = null, key = null, payload = null, meta = null
    where seq = any (doomed);
    return doomed;
end $$;

-- What the attempts in some tallies add to the series.
create view sexton.tally_point as
select ctid as row_id, date_bin('10 s', at, 'epoch') as at,
    case when state = 'done' then n else 0 end as done,
    case when state = 'failed' then n else 0 end as failed,
    case when state = 'pending' and reason in ('error', 'panic', 'timeout', 'worker_lost') then n else 0 end as retried,
    lag
from sexton.tally where was = 'running';

-- Folds tallies into total and point, and reports whether more are left.
create function sexton.fold_tallies() returns boolean language plpgsql as $$
declare
    most constant integer := 20000;
    rows tid[];
begin
    if not pg_try_advisory_xact_lock(sexton.lock_key('fold', '')) then
        return false;
    end if;
    rows := array(select ctid from sexton.tally limit most);
    insert into sexton.point as p
    select at, sum(done), sum(failed), sum(retried), max(lag) from sexton.tally_point where row_id = any (rows) group by at
    on conflict (at) do update set done = p.done + excluded.done, failed = p.failed + excluded.failed,
        retried = p.retried + excluded.retried, lag = greatest(p.lag, excluded.lag);
    with gone as (delete from sexton.tally where ctid = any (rows) returning *)
    insert into sexton.total as t
    select sum(n), kind, queue, was, state, reason from gone group by kind, queue, was, state, reason
    on conflict (kind, queue, was, state, reason) do update set n = t.n + excluded.n;

    delete from sexton.point where at < clock_timestamp() - interval '24 hours';
    return cardinality(rows) = most;
end $$;

-- Locked rows are skipped, so that any number of processes can prune at once. Only erase and the delete of alerts may wait.
create function sexton.prune(most integer) returns boolean language plpgsql as $$
declare
    moment  timestamptz := clock_timestamp();
    batch   record;
    batches tid[] := '{}';
    seqs    bigint[] := '{}';
    markers integer;
    alerts  integer;
    cursors integer;
    leases  integer;
begin
    for batch in select ctid, e.at, e.seqs from sexton.expiry e where at <= moment order by at for update skip locked loop
        batches := batches || batch.ctid;
        seqs := seqs || batch.seqs;
        exit when cardinality(seqs) >= most;
    end loop;
    if cardinality(seqs) > 0 then
        delete from sexton.expiry where ctid = any (batches);
        if cardinality(seqs) > 2 * most then
            insert into sexton.expiry (at, seqs) values (batch.at, seqs[most + 1:]);
            seqs := seqs[:most];
        end if;
        perform sexton.erase(seqs, '{done,canceled}', true);
    end if;

    delete from sexton.task where ctid = any (array(
        select ctid from sexton.task where forget_at <= moment order by forget_at limit most for update skip locked));
    get diagnostics markers = row_count;
    delete from sexton.alert where ctid = any (array(
        select ctid from (select ctid, at from sexton.alert order by id limit most) a where at < moment - interval '168 hours'));
    get diagnostics alerts = row_count;
    delete from sexton.cursor where ctid = any (array(
        select ctid from sexton.cursor where expires_at <= moment limit most for update skip locked));
    get diagnostics cursors = row_count;
    delete from sexton.lease where ctid = any (array(
        select ctid from sexton.lease where expires_at <= moment - interval '24 hours' limit most for update skip locked));
    get diagnostics leases = row_count;
    delete from sexton.pause where ctid = any (array(
        select ctid from sexton.pause where until <= moment for update skip locked));

    return sexton.fold_tallies() or greatest(cardinality(seqs), markers, alerts, cursors, leases) >= most;
end $$;

create function sexton.cancel(seqs bigint[], states sexton.state[], who text, why text) returns bigint[] language plpgsql as $$
declare
    changed bigint[];
    held    bigint[];
    tokens  bigint[];
begin
    -- A task can move between ready and running after one is searched and before the other is.
    loop
        if 'pending' = any (states) then
            changed := changed || sexton.withdraw(seqs, 'canceled', who, why);
        end if;
        if 'running' = any (states) then
            select array_agg(seq order by seq), array_agg(token order by seq) into held, tokens from sexton.running where seq = any (seqs);
            if held is not null then
                changed := changed || (sexton.settle(held, tokens, array_fill('canceled'::text, array[cardinality(held)]),
                    null, null, null, who, why)).canceled;
                perform sexton.signal('revoke');
            end if;
        end if;
        exit when not ('pending' = any (states) and exists (select from sexton.ready where seq = any (seqs))
                    or 'running' = any (states) and exists (select from sexton.running where seq = any (seqs)));
    end loop;
    return changed;
end $$;

create function sexton.retry(seqs bigint[], states sexton.state[], who text, why text) returns bigint[] language plpgsql as $$
declare
    moment  timestamptz;
    changed bigint[];
begin
    perform from sexton.task where seq = any (seqs) order by seq for update;
    moment := clock_timestamp();
    with ended as (
        select t.kind, t.queue, e.*
        from sexton.task t, lateral (select * from sexton.event where seq = t.seq order by step desc limit 1) e
        where t.seq = any (seqs) and e.state in ('failed', 'canceled') and e.state = any (states)
    ), recorded as (
        insert into sexton.event (seq, at, run_at, step, attempt, failures, was, state, reason, crashes, unknown, actor, note)
        select seq, greatest(moment, at), greatest(moment, at), step + 1, attempt, 0, state, 'pending', 'retried', 0, unknown, who, why
        from ended
    ), tallied as (
        insert into sexton.tally (n, kind, queue, was, state, reason)
        select count(*), kind, queue, state, 'pending', 'retried' from ended group by kind, queue, state
    )
    select array_agg(seq) into changed from ended;
    perform sexton.requeue(changed);
    return changed;
end $$;

-- Applies an operator's action to the tasks that are in the state given, or in any, and returns their IDs.
create function sexton.change(action text, ids text[], the_state text, who text, why text) returns text[] language plpgsql as $$
declare
    states  sexton.state[] := case when the_state = '' then enum_range(null::sexton.state) else array[the_state::sexton.state] end;
    seqs    bigint[];
    names   text[];
    changed bigint[];
begin
    select array_agg(seq order by seq), array_agg(id order by seq) into seqs, names
    from sexton.task where id = any (ids) and payload is not null;
    changed := case action
        when 'cancel' then sexton.cancel(seqs, states, nullif(who, ''), nullif(why, ''))
        when 'retry' then sexton.retry(seqs, states, nullif(who, ''), nullif(why, ''))
        when 'delete' then sexton.erase(seqs, array_remove(states, 'pending'), false)
    end;
    return array(select distinct names[width_bucket(seq, seqs)] from unnest(changed) seq);
end $$;
