require "net/http"
require "sidekiq"

class Job
  include Sidekiq::Job

  def perform
    Net::HTTP.get(URI("http://backend/"))
    Net::HTTP.get(URI("http://backend/done"))
  end
end
