-- Claiming tasks in batches. It runs under the kind's gate, so two claims never split what could be one batch.

-- Gathers batches around picked rows, and returns those that may start. A group is the tasks of one line
-- and key, and gets at most as many batches as it has picked rows.
--
-- The members of a batch that is neither full nor overdue are put off until their wait ends, so that claims do not meet
-- them again and again. due_since shows that they are due all the same, and each task that joins the group counts them anew.
create or replace function sexton.gather_batches(w sexton.want, picked tid[], moment timestamptz) returns sexton.batch[] language plpgsql as $$
declare
    wait    constant interval := sexton.micros(coalesce(w.batch_wait, 0));
    batches sexton.batch[];
begin
    with picks as materialized (
        select row_id, n, r.* from unnest(picked) with ordinality p(row_id, n),
            lateral (select queue, key, due, seq from sexton.ready where ctid = row_id offset 0) r
    ), groups as (
        select queue, key, min(n) as n, min(due) as first_due, w.key_limit is not distinct from 1 as in_order,
            w.batch_size * least(count(*), case when key is not null then w.key_limit end) as most
        from picks group by queue, key
    ), gathered as materialized (
        select g.n, b.* from groups g, lateral (
            select array_agg(row_id) as row_ids, array_agg(seq) as seqs, sum(bytes) as bytes,
                count(*) = w.batch_size or min(since) <= moment - wait as starts
            from (
                select *, (row_number() over () - 1) / w.batch_size as part from (
                    (select * from (
                        select * from (
                            select ctid as row_id, seq, coalesce(due_since, due) as since, coalesce(bytes, sexton.task_bytes(seq)) as bytes from sexton.ready
                            where kind = w.kind and queue = g.queue and rank = w.rank and due between g.first_due and moment and key is null
                            order by due, seq limit g.most for update skip locked) due_now
                        union all
                        select * from (
                            select ctid, seq, due_since, coalesce(bytes, sexton.task_bytes(seq)) from sexton.ready
                            where kind = w.kind and queue = g.queue and rank = w.rank and due > moment and due <= moment + wait
                              and key is null and due_since is not null
                            order by due, seq limit g.most for update skip locked) put_off) keyless
                     where g.key is null order by since, seq limit g.most)
                    union all
                    -- In a key that runs in order, a task that cannot join is a candidate too, since it holds back those behind it.
                    select row_id, seq, since, bytes from (
                        select *, bool_and(joins) over (order by seq) as unbroken from (
                            select k.*, fits and (select true from sexton.ready where ctid = row_id and fits for update skip locked) is not null as joins
                            from (
                                select k.* from (values (false), (true)) p(parked), lateral (
                                    select ctid as row_id, seq, coalesce(due_since, due, '-infinity') as since,
                                        coalesce(bytes, sexton.task_bytes(seq)) as bytes, fits
                                    from sexton.ready r, lateral (
                                        select r.queue = g.queue and r.rank = w.rank and (r.parked or r.due_since is not null or r.due <= moment)
                                            and (not r.debounce or r.ctid = any (picked)) as fits) f
                                    where kind = w.kind and key = g.key and r.parked between p.parked and p.parked and (fits or g.in_order)
                                    order by r.parked, seq limit g.most) k
                                order by seq limit g.most) k
                            offset 0) candidates) keyed
                    where g.key is not null and joins and (unbroken or not g.in_order)) members
                order by part, seq) numbered
            group by part) b
    ), put_off as (
        update sexton.ready set due_since = coalesce(due_since, due), due = coalesce(due_since, due) + wait
        where ctid = any (array(select unnest(row_ids) from gathered where not starts)) and coalesce(due, 'infinity') <= moment
    )
    select array(
        select row(row_ids, seqs, bytes)::sexton.batch from (
            select n, row_ids, seqs, bytes from gathered where starts
            union all
            -- A picked task that its key's order keeps out stands alone, so that check_keys has it parked.
            select n, array[row_id], array[seq], 0 from picks
            where key is not null and w.key_limit = 1 and seq not in (select unnest(seqs) from gathered)) b
        order by n, seqs[1])
    into batches;
    return batches;
end $$;

-- Returns the members of the batches that have these leaders, in the order of their seqs, with a new number for each batch.
-- It takes batches while bytes are left, and cuts one short only at 16 MiB.
create or replace function sexton.fit_batches(gathered sexton.batch[], leaders tid[], budget bigint,
    out kept_leaders tid[], out kept tid[], out seqs bigint[], out numbers bigint[], out bytes bigint
) language plpgsql as $$
declare
    most constant bigint := 16 << 20;
begin
    with batch as materialized (
        select nextval('sexton.claim_number') as number, b.seqs, b.bytes,
            case when b.bytes > most then (sexton.fit_bytes(row_ids, most)).kept else row_ids end as row_ids
        from (
            select *, sum(g.bytes) over (order by ordinality) - g.bytes as before
            from unnest(gathered) with ordinality g where row_ids[1] = any (leaders)) b
        where before < budget
    )
    select array(select row_ids[1] from batch), array_agg(row_id), array_agg(seq), array_agg(number), (select sum(b.bytes) from batch b)
    into kept_leaders, kept, seqs, numbers, bytes
    from (select unnest(row_ids) as row_id, unnest(b.seqs[:cardinality(row_ids)]) as seq, number from batch b order by 2) members;
end $$;
