-- Limits for each key. A task that its key has no room for is parked: it has no due, and so is in no lane. Every
-- function here runs under the kind's gate.
--
-- "parked between p and p ... order by parked, seq" is written so that only ready_by_key can serve it. With an
-- equality, the planner may walk the primary key, if its statistics date from when most tasks had the same key.

-- Sorts picked rows into those that their keys have room for, and the first blocked task of each other key.
create or replace function sexton.check_keys(w sexton.want, picked tid[], out passed tid[], out blocked_keys text[], out blocked_from bigint[])
language plpgsql as $$
begin
    with judged as materialized (
        select p.ctid as row_id, p.key, p.seq, p.key is null or case
            when w.key_limit = 1 then
                (select true from sexton.running where kind = w.kind and key = p.key and number >= w.counted_from limit 1) is null
                and p.seq = least(
                    (select seq from sexton.ready where kind = w.kind and key = p.key and parked <= false order by parked, seq limit 1),
                    (select seq from sexton.ready where kind = w.kind and key = p.key and parked >= true order by parked, seq limit 1))
            else
                row_number() over (partition by p.key order by p.due, p.seq) + (
                    select count(*) filter (where batch is null) + count(distinct batch) from sexton.running
                    where kind = w.kind and key = p.key and number >= w.counted_from) <= w.key_limit
            end as has_room
        from sexton.ready p where p.ctid = any (picked)
    )
    select array(select row_id from judged where has_room), array_agg(key), array_agg(seq)
    into passed, blocked_keys, blocked_from
    from (select key, min(seq) as seq from judged where not has_room group by key) b;
end $$;

-- Parks the due tasks of blocked keys, up to a bound, and reports whether that was all of them.
create or replace function sexton.park(the_kind text, keys text[], seqs bigint[], moment timestamptz) returns boolean language plpgsql as $$
declare
    most  constant integer := 4000;
    moved integer;
begin
    update sexton.ready set parked = true, due = null, due_since = coalesce(due_since, due)
    where ctid = any (array(
        select r.ctid from unnest(keys, seqs) b(key, seq), lateral (
            select ctid from sexton.ready
            where kind = the_kind and key = b.key and (parked, seq) >= (false, b.seq) and parked <= false
              and coalesce(due, moment) <= moment -- written so that it cannot pick the lane index
            order by parked, seq for update skip locked) r
        limit most));
    get diagnostics moved = row_count;
    return moved < most;
end $$;

-- Returns parked tasks to their lanes, as many as the keys in these rows of freed have room for.
-- Too many does no harm, as a claim parks them again.
--
-- Under a limit of 1 only a key's first task can run. Under any other, each line offers its own, highest rank first,
-- because any line may be paused, held or without a worker. Suspects, which may have to wait, use none of that offer.
--
-- No task stays parked for ever: a claim parks it, under the gate, behind a task whose freed
-- row has yet to commit, and that row is read here, under the gate, after the claim has committed.
create or replace function sexton.unpark_keys(the_kind text, notes sexton.freed[]) returns void language plpgsql as $$
declare
    offered tid[];
    locked  tid[];
begin
    with recursive keys as (
        select key collate "C", count(*) as n, max(coalesce(key_limit, 1000)) as key_limit, bool_and(coalesce(key_limit, 0) = 1) as in_order
        from unnest(notes) f, unnest(f.keys) key group by 1
    ), lanes(key, room, queue, rank, room_left, row_ids) as (
        select key, room, last_queue, 32767::smallint, room, '{}'::tid[]
        from keys k,
            lateral (select queue as last_queue from sexton.ready where kind = the_kind and key = k.key and due is null order by queue desc limit 1) q,
            lateral (select greatest(n, key_limit - count(*) filter (where batch is null) - count(distinct batch)) as room
                     from (select batch from sexton.running where kind = the_kind and key = k.key and last_queue is not null) r) r
        where not in_order
        union all
        select l.key, l.room, p.queue, p.rank, p.room - case when p.rank & 3 = 2 then 0 else cardinality(o.row_ids) end, o.row_ids
        from lanes l, lateral (
            select queue, rank, case when queue = l.queue then l.room_left else l.room end as room from sexton.ready
            where kind = the_kind and key = l.key and due is null
              and (queue, rank) < (l.queue, case when l.room_left > 0 then l.rank else (-32768)::smallint end)
            order by queue desc, rank desc limit 1) p,
        lateral (select array(
            select ctid from sexton.ready
            where kind = the_kind and key = l.key and queue = p.queue and rank between p.rank and p.rank and due is null
            order by rank, seq limit p.room) as row_ids offset 0) o
    )
    select array(
        select p.ctid from keys k, lateral (
            select ctid from sexton.ready where kind = the_kind and key = k.key and parked >= true order by parked, seq limit k.n) p
        where k.in_order
        union all
        select unnest(row_ids) from lanes)
    into offered;
    if offered = '{}' then
        return;
    end if;

    -- A host's transaction may be canceling one of them, and stay open for long. The notes then stay for another try.
    locked := array(select ctid from sexton.ready where ctid = any (offered) for update skip locked);
    if cardinality(locked) < cardinality(offered) then
        insert into sexton.freed (key_limit, kind, keys)
        select distinct f.key_limit, the_kind, array[key] from unnest(notes) f, unnest(f.keys) key
        where key not in (select r.key from sexton.ready r where r.ctid = any (locked))
           or key in (select r.key from sexton.ready r where r.ctid = any (offered) and r.ctid <> all (locked));
    end if;
    perform sexton.return_to_lanes(locked);
end $$;
