-- The ledger keeps a leader's teams, and where their last reset stands in the history, in one record.
INSERT INTO score_terms (section_id, version, state)
SELECT -user_id, 1, CAST(json_build_object(
    'teams', (SELECT json_agg(json_build_object('id', id, 'name', name, 'total', total)) FROM patrolsync_game_teams WHERE user_id = game.user_id),
    'resetSeq', (SELECT max(seq) FROM score_awards WHERE section_id = -game.user_id AND resets)) AS text)
FROM patrolsync_games AS game;

DROP TABLE patrolsync_game_teams;
DROP TABLE patrolsync_games;
