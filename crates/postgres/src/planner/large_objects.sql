-- $2 objects from id $1 on, read in pieces of $3 bytes. 262144 opens for reading, 2 seeks the end.
WITH page AS MATERIALIZED (
    SELECT m.*, lo_lseek64(lo_open(m.oid, 262144), 0, 2) AS bytes
    FROM (SELECT oid, lomowner, lomacl FROM pg_largeobject_metadata
          WHERE oid >= $1::oid ORDER BY oid LIMIT $2::int) m
)
SELECT p.oid::bigint AS id, p.bytes,
    (SELECT encode(sha256(string_agg(sha256(lo_get(p.oid, start, $3::int)), '' ORDER BY start)), 'hex')
     FROM generate_series(0, p.bytes - 1, $3::int) start) AS digest,
    pg_get_userbyid(p.lomowner) AS owner,
    obj_description(p.oid, 'pg_largeobject') AS comment,
    (SELECT coalesce(json_agg(json_build_array(privilege, grantee, passes_on) ORDER BY grantee, privilege), '[]')
     FROM (SELECT a.privilege_type, bool_or(a.is_grantable), CASE a.grantee WHEN 0 THEN 'PUBLIC'
               ELSE '"' || replace(pg_get_userbyid(a.grantee), '"', '""') || '"' END COLLATE "C"
           FROM aclexplode(p.lomacl) a WHERE a.grantee <> p.lomowner GROUP BY 1, 3
     ) g (privilege, passes_on, grantee)) AS grants
FROM page p
