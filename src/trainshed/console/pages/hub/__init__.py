"""The model hub, and two chats side by side."""
