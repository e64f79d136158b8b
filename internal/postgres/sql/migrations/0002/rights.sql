-- Keeps the grants that were made for format 1 sufficient. The processes that run under
-- them go on through the migration, and reach the new tables and sequences at once.
do $$
declare
    format_1 name[] := '{migration, task, ready, running, event, progress, expiry, freed, tally, total, point, worker, pause, bucket,
        lease, cursor, alert, incident, tasks, history, task_state, tally_point, task_seq, alert_id_seq}';
    statement text;
begin
    for statement in
        with task as (
            select relnamespace, coalesce(relacl, acldefault('r', relowner)) as acl from pg_class where oid = 'sexton.task'::regclass
        ), added as (
            select c.oid::regclass as name, relkind, relowner from pg_class c join task using (relnamespace) where relname <> all (format_1)
        )
        -- Each role gets the rights that it has on the task table.
        select format('grant %s on %s to %s', privilege_type, name, case when grantee = 0 then 'public' else grantee::regrole::text end)
        from added, task, aclexplode(task.acl) where relkind in ('r', 'v') and grantee <> relowner
        union all
        -- Hosts were told to name the one sequence in their grants. To draw a number from the new ones can do no harm.
        select format('grant usage on sequence %s to public', name) from added where relkind = 'S'
    loop
        execute statement;
    end loop;
end $$;
