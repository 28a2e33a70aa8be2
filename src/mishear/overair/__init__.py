"""Playing examples through the user's own loudspeaker and microphone, and measuring the room."""
