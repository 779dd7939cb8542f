from acp_clients.main import main

main()
