WITH large_object_roles AS MATERIALIZED (
    SELECT DISTINCT lomowner AS owner, (aclexplode(coalesce(lomacl::aclitem[], acldefault('L', lomowner)))).grantee
    FROM (SELECT DISTINCT lomowner, lomacl::text FROM pg_largeobject_metadata) kinds
), memberships AS MATERIALIZED (
    -- From 16 on, a role's creator is a member that may only administer it.
    SELECT m.member, pg_get_userbyid(m.roleid) AS "group", bool_or(m.admin_option) AS admin,
        bool_or(coalesce((j ->> 'inherit_option')::bool, r.rolinherit)) AS inherit,
        bool_or(coalesce((j ->> 'set_option')::bool, true)) AS set
    FROM pg_auth_members m JOIN pg_roles r ON r.oid = m.member, to_jsonb(m) j
    GROUP BY m.member, m.roleid
)
SELECT r.rolname AS name,
    r.rolsuper AS superuser,
    r.rolcanlogin AS logs_in,
    r.rolinherit AS inherits,
    array_remove(ARRAY[
        CASE WHEN r.rolcreatedb THEN 'CREATEDB' END,
        CASE WHEN r.rolcreaterole THEN 'CREATEROLE' END,
        CASE WHEN r.rolreplication THEN 'REPLICATION' END,
        CASE WHEN r.rolbypassrls THEN 'BYPASSRLS' END,
        CASE WHEN r.rolsuper THEN 'SUPERUSER' END], NULL) AS powers,
    r.rolconnlimit AS connection_limit,
    r.rolvaliduntil::text AS valid_until,
    shobj_description(r.oid, 'pg_authid') AS comment,
    coalesce(r.rolconfig, '{}') AS settings,
    (SELECT coalesce(json_agg(m ORDER BY m."group"), '[]') FROM memberships m
     WHERE m.member = r.oid AND (m.inherit OR m.set)) AS memberships,
    pg_has_role(r.oid, 'USAGE') AND pg_has_role(r.oid,
        CASE WHEN current_setting('server_version_num')::int >= 160000 THEN 'SET' ELSE 'MEMBER' END
    ) AS ours,
    r.rolcanlogin AND r.rolconnlimit <> 0 AND coalesce(r.rolvaliduntil > now(), true)
        AND has_database_privilege(r.oid, current_database(), 'CONNECT') AS admitted,
    r.oid IN (
        SELECT usesysid FROM pg_stat_activity
        WHERE datname = current_database() AND usesysid IS NOT NULL
            AND application_name NOT LIKE 'segue %'
            AND coalesce(backend_type, 'client backend') = 'client backend'
            AND pid NOT IN (SELECT pid FROM pg_stat_replication
                UNION ALL SELECT pid FROM pg_stat_subscription WHERE pid IS NOT NULL)
    ) AS connected,
    EXISTS (SELECT FROM large_object_roles l WHERE r.oid IN (l.owner, l.grantee)) AS has_large_objects,
    r.oid IN (SELECT owner FROM large_object_roles) AS owns_large_objects
FROM pg_roles r
