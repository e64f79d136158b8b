-- Its value means nothing: see await_standby. Only a role that may use the schema can reach it.
create sequence sexton.standby_mark;
grant update on sequence sexton.standby_mark to public;
