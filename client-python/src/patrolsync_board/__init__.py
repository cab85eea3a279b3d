"""A patrolsync scoreboard for a 64x32 LED matrix. Its interface is the patrolsync-board command."""
