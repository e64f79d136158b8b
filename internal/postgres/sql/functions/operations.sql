-- The record of what operators did.

-- Stores an operation in the transaction that carries it out. An empty text is stored as null.
create or replace function sexton.record_operation(action text, scope text, names text[], detail text, actor text, note text)
returns void language plpgsql as $$
begin
    insert into sexton.operation (action, scope, names, detail, actor, note)
    values (action, scope, array(select n from unnest(names) n order by n collate "C"), nullif(detail, ''), nullif(actor, ''), nullif(note, ''));
end $$;
