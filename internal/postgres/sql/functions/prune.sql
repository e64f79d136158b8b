-- Removing what has outlived its retention.

-- Removes those of the tasks that are in one of the final states given, and returns them.
-- The lock on the task's row keeps a retry from reviving it meanwhile.
create or replace function sexton.erase(seqs bigint[], states sexton.state[], only_expired boolean) returns bigint[] language plpgsql as $$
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
create or replace view sexton.tally_point as
select ctid as row_id, date_bin('10 s', at, 'epoch') as at,
    case when state = 'done' then n else 0 end as done,
    case when state = 'failed' then n else 0 end as failed,
    case when state = 'pending' and reason in ('error', 'panic', 'timeout', 'worker_lost') then n else 0 end as retried,
    lag
from sexton.tally where was = 'running';

-- Folds tallies into total and point, and reports whether more are left.
create or replace function sexton.fold_tallies() returns boolean language plpgsql as $$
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
create or replace function sexton.prune(most integer) returns boolean language plpgsql as $$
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
