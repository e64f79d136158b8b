-- Gives each role the rights on the new tables, views and sequences that it has on the task table and its sequence.
-- The processes that run under such a role go on through the migration, and reach the new tables at once.
do $$
declare
    format_1 name[] := '{migration, task, ready, running, event, progress, expiry, freed, tally, total, point, worker, pause, bucket,
        lease, cursor, alert, incident, tasks, history, task_state, tally_point, task_seq, alert_id_seq}';
    statement text;
begin
    for statement in
        select format('grant %s on %s to %s', acl.privilege_type, added.oid::regclass,
            case when acl.grantee = 0 then 'public' else acl.grantee::regrole::text end)
        from pg_class added
        join pg_class model on model.relnamespace = added.relnamespace
            and model.oid = case when added.relkind = 'S' then 'sexton.task_seq' else 'sexton.task' end::regclass,
        aclexplode(coalesce(model.relacl, acldefault(case when model.relkind = 'S' then 's' else 'r' end::"char", model.relowner))) acl
        where added.relkind in ('r', 'v', 'S') and added.relname <> all (format_1) and acl.grantee <> added.relowner
    loop
        execute statement;
    end loop;
end $$;
