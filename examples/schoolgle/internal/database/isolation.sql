-- Lists each way in which schoolgle_caller could reach beyond one school, with its fix.
WITH reachable AS (
    SELECT c.oid, c.oid::regclass AS name, c.relkind, c.relowner, c.reloptions, c.relrowsecurity AND c.relforcerowsecurity AS forced,
           format('(%s = ( SELECT current_organization_id() AS current_organization_id))',
                  CASE c.relname WHEN 'organizations' THEN 'id' ELSE 'organization_id' END) AS expected
    FROM pg_class c
    WHERE c.relnamespace = 'public'::regnamespace AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
      AND c.relname NOT IN ('modules', 'tool_definitions', 'ofsted_categories', 'ofsted_subcategories')
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
      AND (has_any_column_privilege('schoolgle_caller', c.oid, 'SELECT, INSERT, UPDATE')
           OR has_table_privilege('schoolgle_caller', c.oid, 'DELETE, TRUNCATE'))
), policies AS (
    SELECT t.oid, t.name, p.polname, p.polcmd,
           coalesce(pg_get_expr(p.polqual, t.oid), t.expected) = t.expected
               AND coalesce(pg_get_expr(p.polwithcheck, t.oid), t.expected) = t.expected AS confines
    FROM reachable t JOIN pg_policy p ON p.polrelid = t.oid
    WHERE p.polpermissive AND p.polroles && ARRAY[0, 'schoolgle_caller'::regrole::oid]
)
SELECT format('the role %1$s skips row-level security: ALTER ROLE %1$s NOSUPERUSER NOBYPASSRLS', rolname)
FROM pg_roles WHERE rolname = 'schoolgle_caller' AND (rolsuper OR rolbypassrls)
UNION ALL
SELECT format('schoolgle_caller has the rights of %1$s: REVOKE %1$s FROM schoolgle_caller', roleid::regrole)
FROM pg_auth_members WHERE member = 'schoolgle_caller'::regrole
UNION ALL
SELECT format('%1$s does not force row-level security: ALTER TABLE %1$s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', name)
FROM reachable WHERE relkind IN ('r', 'p') AND NOT forced
UNION ALL
SELECT format('%1$s has no policy for one school: CALL isolate_by_school(%1$L)', name)
FROM reachable WHERE relkind IN ('r', 'p') AND oid NOT IN (SELECT oid FROM policies WHERE confines)
UNION ALL
SELECT format('the policy %1$I opens %2$s to other schools: drop it, or give it a TO clause without schoolgle_caller', polname, name)
FROM policies WHERE NOT confines
UNION ALL
SELECT format('schoolgle_caller owns or can truncate %1$s, which no policy stops: take that right away', name)
FROM reachable WHERE relowner = 'schoolgle_caller'::regrole OR has_table_privilege('schoolgle_caller', oid, 'TRUNCATE')
UNION ALL
SELECT format('%1$s is read with its owner''s rights: make it a view WITH (security_invoker), or revoke it from schoolgle_caller', name)
FROM reachable WHERE relkind IN ('v', 'm', 'f') AND NOT EXISTS (
    SELECT FROM pg_options_to_table(reloptions) WHERE CASE option_name WHEN 'security_invoker' THEN option_value::boolean END)
LIMIT 50
