from pd_gym.cli import main

main()
