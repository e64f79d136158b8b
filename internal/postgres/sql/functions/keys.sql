-- Limits for each key. A task that its key has no room for is parked: it has no due, and so is in no lane. Every
-- function here runs under the kind's gate.
--
-- "parked between p and p ... order by parked, seq" is written so that only ready_by_key can serve it. With an
-- equality, the planner may walk the primary key, if its statistics date from when most tasks had the same key.

-- Sorts picked rows into those that their keys have room for, and the first blocked task of each other key. Earlier picks go first.
create or replace function sexton.check_keys(w sexton.want, picked tid[], out passed tid[], out blocked_keys text[], out blocked_from bigint[])
language plpgsql as $$
begin
    with judged as materialized (
        select row_id, p.key, p.seq, p.key is null or case
            when w.key_limit = 1 then
                (select true from sexton.running where kind = w.kind and key = p.key and number >= w.counted_from limit 1) is null
                and p.seq = least(
                    (select seq from sexton.ready where kind = w.kind and key = p.key and parked <= false order by parked, seq limit 1),
                    (select seq from sexton.ready where kind = w.kind and key = p.key and parked >= true order by parked, seq limit 1))
            else
                row_number() over (partition by p.key order by n) + (
                    select count(*) filter (where batch is null) + count(distinct batch) from sexton.running
                    where kind = w.kind and key = p.key and number >= w.counted_from) <= w.key_limit
            end as has_room
        from unnest(picked) with ordinality picks(row_id, n), lateral (select key, seq from sexton.ready where ctid = row_id offset 0) p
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
-- A note need not have the limit of the next claim, so a key with nothing running always offers its first task too.
--
-- Thousands of tenants may share a key, so only a few of its lines offer at once. A new note says where to go on: with as
-- many for each freed slot, and with twice as many each time that the key is found to have room all the same.
--
-- No task stays parked for ever: a claim parks it, under the gate, behind a task whose freed
-- row has yet to commit, and that row is read here, under the gate, after the claim has committed.
create or replace function sexton.unpark_keys(the_kind text, notes sexton.freed[]) returns void language plpgsql as $$
declare
    few_lines constant integer := 8;
    offered   tid[];
    locked    tid[];
    restarts  sexton.freed[];
begin
    with recursive noted as (
        select key collate "C", count(*) filter (where below_line is null) as freed, max(below_line) as below_line,
            coalesce(max(coalesce(key_limit, 1000)) filter (where below_line is null and key_limit is distinct from 0), max(key_limit)) as key_limit,
            coalesce(bool_and(key_limit is not distinct from 1) filter (where below_line is null), false) as in_order,
            min(coalesce(lines, few_lines)) as lines, max(below_line) is not null and bool_or(coalesce(start_over, true)) as start_over
        from unnest(notes) f, unnest(f.keys) key group by 1
    ), open_keys as materialized (
        select k.*, last_line, used, greatest(freed, greatest(key_limit, 1) - used) as room
        from noted k,
            lateral (select queue as last_line from sexton.ready where kind = the_kind and key = k.key and due is null order by queue desc limit 1) q,
            lateral (select count(*) filter (where batch is null) + count(distinct batch) as used from sexton.running
                     where kind = the_kind and key = k.key and last_line is not null) r
        where not in_order
    ), offers(key, room, lines_left, line, rank, room_left, row_ids) as (
        select key, room, lines, coalesce(below_line, last_line || e'\x01'), 0::smallint, 0::bigint, '{}'::tid[] -- just above the first line to offer
        from open_keys where room > 0
        union all
        select l.key, l.room, l.lines_left - (p.queue <> l.line)::integer, p.queue, p.rank,
            p.room - case when p.rank & 3 = 2 then 0 else cardinality(o.row_ids) end, o.row_ids
        from offers l, lateral (
            select queue, rank, case when queue = l.line then l.room_left else l.room end as room from sexton.ready
            where kind = the_kind and key = l.key and due is null
              and (queue, rank) < (l.line, case when l.room_left > 0 then l.rank else (-32768)::smallint end)
            order by queue desc, rank desc limit 1) p,
        lateral (select array(
            select ctid from sexton.ready
            where kind = the_kind and key = l.key and queue = p.queue and rank between p.rank and p.rank and due is null
            order by rank, seq limit p.room) as row_ids offset 0) o
        where p.queue = l.line or l.lines_left > 0
    ), stopped as materialized ( -- where each key's offers go on, or null if they have passed its last line
        select key, max(key_limit) as key_limit, max(lines) as lines, bool_or(start_over) as start_over,
            case when max(room) <= 0 or min(lines_left) = 0 then min(line) end as below_line, max(room) > 0 as has_room
        from (select key, room, key_limit, lines, start_over, below_line as line, null::integer as lines_left from open_keys
              union all
              select key, room, null, null, null, line, lines_left from offers) o
        group by key
    ), continued as (
        insert into sexton.freed (key_limit, kind, keys, below_line, lines, start_over)
        select key_limit, the_kind, array[key], below_line, least(lines << has_room::integer, 4096), start_over from stopped where below_line is not null
    )
    select array(
            select p.ctid from (select key, freed from noted where in_order union all select key, 1 from open_keys where used = 0) k, lateral (
                select ctid from sexton.ready where kind = the_kind and key = k.key and parked >= true order by parked, seq limit k.freed) p
            union
            select unnest(row_ids) from offers),
        array(select row(key_limit, the_kind, array[key], null, null, null, null, null)::sexton.freed from stopped where below_line is null and start_over)
    into offered, restarts;
    if offered = '{}' and restarts = '{}' then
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
    if restarts <> '{}' then
        perform sexton.unpark_keys(the_kind, restarts);
    end if;
end $$;
