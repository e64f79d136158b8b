-- When two payloads, or two signals' values, are the same.
--
-- Between Go callers that means byte for byte. JSON from add_task and send_signal has been through jsonb, which
-- orders the keys and puts a space after each comma and colon. Go never writes such spaces, so they show where
-- a value came from, and it is the same as any value that jsonb turns into it.

-- Returns JSON as jsonb writes it, or null if that has no space or jsonb cannot hold it.
create or replace function sexton.via_jsonb(value bytea) returns bytea language plpgsql stable as $$
declare
    written text;
begin
    written := convert_from(value, 'UTF8');
    if written ~ '[0-9][eE][-+]?[0-9]{3,}[[:space:]]*[],}]' then
        return null; -- jsonb would write out every digit of such a number, which can take a gigabyte
    end if;
    written := written::jsonb::text;
    return case when strpos(written, ' ') > 0 then convert_to(written, 'UTF8') end;
exception when data_exception or program_limit_exceeded then
    return null;
end $$;

create or replace function sexton.same_json(a bytea, b bytea) returns boolean language sql stable
    return a = b or (a = sexton.via_jsonb(b) or b = sexton.via_jsonb(a)) is true;

-- What a marker keeps of a pruned task's payload: 16 bytes for the payload itself, and 8 for what jsonb makes of it.
create or replace function sexton.fingerprint(payload bytea) returns bytea language sql stable
    return substr(sha256(payload), 1, 16) || coalesce(substr(sha256(sexton.via_jsonb(payload)), 1, 8), '');

-- Is same_json for a task, which has its payload or else a fingerprint.
create or replace function sexton.same_payload(payload bytea, digest bytea, offered bytea) returns boolean language sql stable
    return case when payload is not null then sexton.same_json(payload, offered)
        else substr(digest, 1, 16) = substr(sha256(offered), 1, 16)
            or substr(digest, 17) = substr(sha256(offered), 1, 8)
            or (substr(digest, 1, 16) = substr(sha256(sexton.via_jsonb(offered)), 1, 16)) is true end;
