-- A board's nights were in two lists: those of guests and of other leaders' game teams in extras, and the rest
-- in schedule, where section 0 meant the game teams of user_id. They become one list, which names each owner.
UPDATE patrolsync_boards SET
    schedule = ((
        SELECT coalesce(jsonb_agg(
            CASE WHEN night ->> 'sectionId' = '0' THEN night || jsonb_build_object('owner', user_id) ELSE night END ORDER BY place), '[]')
        FROM jsonb_array_elements(nullif(schedule, 'null')::jsonb) WITH ORDINALITY AS listed (night, place)
    ) || coalesce(extras::jsonb -> 'nights', '[]'))::text,
    extras = (extras::jsonb - 'nights')::text;

-- The new name makes every read by a process of an earlier release fail. Such a
-- process would take a guest's night for a manager's, and show the wrong leader's game teams.
ALTER TABLE patrolsync_boards RENAME COLUMN schedule TO nights;

-- patrolsync_board_shares becomes the only index. It lacks the boards that were last saved before it was made.
INSERT INTO patrolsync_board_shares (board_id, section_id, user_id)
SELECT board_id, section_id, 0 FROM patrolsync_board_sections
WHERE (board_id, section_id) NOT IN (SELECT board_id, section_id FROM patrolsync_board_shares);
DROP TABLE patrolsync_board_sections;
