-- What Stats needs to know of lanes.

-- Returns the places in ready_by_lane where the tasks of a kind and queue stand, other than the parked ones: a line for each
-- rank of the tasks without a tenant, and one for each rank and tenant. held says that the tenant's limit or rate holds the line.
create or replace function sexton.lines(the_kind text, the_queue text, only_due boolean)
returns table (line text, rank smallint, held boolean) language sql stable as $$
    with recursive ranks(rank) as (
        select (-32768)::smallint
        union all
        select (select min(r.rank) from sexton.ready r where r.kind = the_kind and r.queue = the_queue and r.rank > ranks.rank and r.due is not null)
        from ranks where rank is not null
    )
    select the_queue, rank, false from ranks where rank > -32768
    union all
    select sexton.line(the_queue, tenant), rank, bool_or(held is not null and due > now())
    from (select * from sexton.turn
          where kind = the_kind and queue = the_queue and tenant <> '' and (not only_due or due <= now() or held is not null)
          order by rank, due limit 100000) turns
    group by tenant, rank
$$;
